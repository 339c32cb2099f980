// A line chart on uPlot, with a legend that follows the pointer.

import { byId, make, write } from "./dom.js";
import { clock } from "./format.js";
import { colour, FONT, plotOptions, TONES } from "./plot-options.js";

const WIDEST_LINEAR_SPREAD = 10; // Beyond it, the small values would lie on the floor.
const scheme = matchMedia("(prefers-color-scheme: dark)");

export class Chart {
  #marks = [];
  #drawn;
  #isLog = false;

  /**
   * Without `xTick`, x is time. `range` turns the data's extremes into those of the y axis.
   * `allowsLog` makes that axis logarithmic while the values lie far apart. With `estimateRange`,
   * the first line is an estimate: it gets an axis of its own, and a band between two more series.
   */
  constructor(id, settings) {
    const { title, labels } = (this.settings = settings);
    this.values = labels.map(() => make("b"));
    this.when = make("small");
    this.waiting = make("div.waiting");
    const keys = labels.map((label, at) => make(`span.key.${TONES[at]}`, label, this.values[at]));
    this.frame = make("div.plot", { role: "img", ariaLabel: title });
    byId(id).append(make("div.legend", ...keys, this.when), this.frame, this.waiting);
    this.#build();
    new ResizeObserver(() => this.#fit()).observe(this.frame);
    scheme.addEventListener("change", () => this.plot.redraw(false, true));
  }

  /** `whyEmpty` is shown in place of a chart with no values. Without it, they are yet to load. */
  show(x, series, whyEmpty) {
    const values = series.flat().filter((y) => y != null);
    this.waiting.hidden = values.length > 0 && x.length > 1;
    write(this.waiting, values.length ? "Measuring…" : (whyEmpty ?? "Not loaded yet"));
    const signature = JSON.stringify([x, series]);
    if (signature === this.#drawn) return;
    this.#drawn = signature;
    const spread = Math.max(...values) / Math.min(...values.filter((y) => y > 0));
    const isLog = Boolean(this.settings.allowsLog) && spread > WIDEST_LINEAR_SPREAD;
    if (isLog !== this.#isLog) {
      this.#isLog = isLog;
      this.#build();
    }
    this.plot.setData([x, ...series]);
    this.#read();
  }

  #build() {
    const hooks = { setCursor: [() => this.#read()], draw: [() => this.#drawMarks()] };
    const options = { ...plotOptions(this.settings, this.#isLog), hooks };
    const noData = options.series.map(() => []);
    this.plot?.destroy();
    this.plot = new uPlot(options, noData, this.frame);
    this.#fit();
  }

  #fit() {
    const { clientWidth: width, clientHeight: height } = this.frame;
    if (width) this.plot.setSize({ width, height });
  }

  /** Upright lines, each `{at, label}`. */
  mark(marks) {
    if (JSON.stringify(marks) === JSON.stringify(this.#marks)) return;
    this.#marks = marks;
    this.plot.redraw(false);
  }

  #read() {
    if (!this.plot) return;
    const { format, xTick } = this.settings;
    const [x, ...series] = this.plot.data;
    const pointed = this.plot.cursor.idx;
    const at = pointed ?? x.length - 1;
    this.values.forEach((value, line) => (value.textContent = format(series[line][at])));
    this.when.textContent = pointed == null || x[at] == null || xTick ? "" : clock(x[at]);
  }

  #drawMarks() {
    if (!this.plot) return;
    const { ctx, bbox, scales } = this.plot;
    const scale = devicePixelRatio;
    ctx.save();
    ctx.strokeStyle = ctx.fillStyle = colour("quiet");
    ctx.lineWidth = scale;
    ctx.setLineDash([3 * scale, 3 * scale]);
    ctx.font = FONT.replace("11", 11 * scale);
    ctx.textAlign = "right";
    ctx.textBaseline = "top";
    for (const { at, label } of this.#marks) {
      if (!(scales.x.min <= at && at <= scales.x.max)) continue;
      const left = this.plot.valToPos(at, "x", true);
      ctx.beginPath();
      ctx.moveTo(left, bbox.top);
      ctx.lineTo(left, bbox.top + bbox.height);
      ctx.stroke();
      ctx.fillText(label ?? "", left - 4 * scale, bbox.top + 2 * scale);
    }
    ctx.restore();
  }
}

export const fromZero = (_, high) => [0, high * 1.15 || 1];

/** With a least height, so that a steady figure looks steady. */
export function around(low, high) {
  const margin = Math.max((high - low) * 0.15, high * 0.04, 1e-9);
  return [Math.max(low - margin, 0), high + margin];
}
