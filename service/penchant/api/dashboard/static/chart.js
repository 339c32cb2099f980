// A line chart on uPlot, in the page's colours, with a legend that follows the pointer.

import { byId, make } from "./dom.js";
import { clock } from "./format.js";

const TONES = ["first", "second", "third"];
const FONT = "11px Inter, system-ui, sans-serif";
const TIME_STEPS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200,
];
const scheme = matchMedia("(prefers-color-scheme: dark)");

const probe = document.body.appendChild(make("span", { hidden: true }));
function colour(name, opacity = 1) {
  probe.style.color = `var(--${name})`;
  return getComputedStyle(probe).color.replace(")", `, ${opacity})`);
}

function timeTicks(plot, ticks, axis, space, step) {
  return ticks.map((tick) => clock(tick, step < 60));
}

/** The points that have no neighbour for a line to join. */
function alone(plot, series) {
  const ys = plot.data[series];
  return [...ys.keys()].filter((at) => ys[at - 1] == null && ys[at + 1] == null);
}

export class Chart {
  #marks = [];

  /** Without `xTick`, x is time. `range` turns the data's extremes into those of the y axis. */
  constructor(id, { title, labels, format, tick = format, xTick, range, waiting, shaded }) {
    Object.assign(this, { labels, format, xTick, whyEmpty: waiting });
    this.values = labels.map(() => make("b"));
    this.when = make("small");
    this.waiting = make("div.waiting", waiting);
    const keys = labels.map((label, at) => make(`span.key.${TONES[at]}`, label, this.values[at]));
    const frame = make("div.plot", { role: "img", ariaLabel: title });
    byId(id).append(make("div.legend", ...keys, this.when), frame, this.waiting);

    const axis = { stroke: () => colour("quiet"), font: FONT, ticks: { show: false }, gap: 6 };
    const options = {
      width: 300,
      height: 100,
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { size: 7 } },
      scales: { x: { time: !xTick }, y: { range: (_, low, high) => range(low ?? 0, high ?? 1) } },
      axes: [
        {
          ...axis,
          size: 22,
          space: xTick ? 50 : 72,
          ...(xTick ? {} : { incrs: TIME_STEPS }),
          grid: { show: false },
          values: xTick ? (_, ticks) => ticks.map(xTick) : timeTicks,
        },
        {
          ...axis,
          size: 48,
          space: 24,
          grid: { stroke: () => colour("line"), width: 1 },
          values: (_, ticks) => ticks.map(tick),
        },
      ],
      series: [
        {},
        ...labels.map((_, at) => ({
          stroke: () => colour(TONES[at]),
          fill: shaded && at === 0 ? () => colour(TONES[at], 0.1) : undefined,
          width: 1.75,
          points: { show: true, filter: alone },
        })),
      ],
      hooks: { setCursor: [() => this.#read()], draw: [() => this.#drawMarks()] },
    };
    this.plot = new uPlot(options, [[], ...labels.map(() => [])], frame);
    new ResizeObserver(() => {
      const { clientWidth: width, clientHeight: height } = frame;
      if (width) this.plot.setSize({ width, height });
    }).observe(frame);
    scheme.addEventListener("change", () => this.plot.redraw(false, true));
  }

  show(x, series) {
    const hasValues = series.some((line) => line.some((y) => y != null));
    this.waiting.hidden = hasValues && x.length > 1;
    this.waiting.textContent = hasValues ? "Measuring…" : this.whyEmpty;
    this.plot.setData([x, ...series]);
    this.#read();
  }

  /** Upright lines, each `{at, label}`. */
  mark(marks) {
    this.#marks = marks;
    this.plot.redraw(false);
  }

  #read() {
    if (!this.plot) return;
    const [x, ...series] = this.plot.data;
    const pointed = this.plot.cursor.idx;
    const at = pointed ?? x.length - 1;
    this.values.forEach((value, line) => (value.textContent = this.format(series[line][at])));
    this.when.textContent = pointed == null || x[at] == null || this.xTick ? "" : clock(x[at]);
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
