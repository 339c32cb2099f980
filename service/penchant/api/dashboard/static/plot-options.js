// A chart's axes and lines as uPlot takes them, in the page's colours.

import { make } from "./dom.js";
import { clock } from "./format.js";

export const TONES = ["first", "second", "third"];
export const FONT = "11px Inter, system-ui, sans-serif";
const TIME_STEPS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200,
];

const probe = document.body.appendChild(make("span", { hidden: true }));
export function colour(name, opacity = 1) {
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

/** The ticks of a logarithmic axis: 1 and 3 in each decade, or only 1 if there are many. */
function logTicks(plot, axis, low, high) {
  const steps = high / low > 500 ? [1] : [1, 3];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
    ticks.push(...steps.map((step) => step * 10 ** power));
  }
  return ticks.filter((tick) => low <= tick && tick <= high);
}

export function plotOptions(settings, isLog) {
  const { labels, format, tick = format, xTick, range, estimateRange, shaded } = settings;
  const scale = (toRange) => ({ range: (_, low, high) => toRange(low ?? 0, high ?? 1) });
  const logScale = { distr: 3, range: (_, low, high) => [(low || 0.1) / 1.5, (high || 1) * 1.5] };
  const axis = { stroke: () => colour("quiet"), font: FONT, ticks: { show: false }, gap: 6 };
  const yAxis = { ...axis, size: 48, space: 24, values: (_, ticks) => ticks.map(tick) };
  const options = {
    width: 300,
    height: 100,
    padding: [8, 26, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { size: 7 } },
    scales: { x: { time: !xTick }, y: isLog ? logScale : scale(range) },
    axes: [
      {
        ...axis,
        size: 22,
        space: xTick ? 50 : 72,
        ...(!xTick && { incrs: TIME_STEPS }),
        grid: { show: false },
        values: xTick ? (_, ticks) => ticks.map(xTick) : timeTicks,
      },
      {
        ...yAxis,
        grid: { stroke: () => colour("line"), width: 1 },
        ...(isLog && { splits: logTicks, filter: (_, ticks) => ticks }),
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
  };
  if (estimateRange) {
    const stroke = () => colour(TONES[0]);
    const bound = { scale: "estimate", auto: false, width: 0, points: { show: false } };
    options.padding[1] = 0;
    options.cursor.show = false;
    options.scales.estimate = scale(estimateRange);
    options.axes.push({ ...yAxis, scale: "estimate", side: 1, stroke, grid: { show: false } });
    options.series[1].scale = "estimate";
    const count = options.series.push(bound, { ...bound });
    options.bands = [{ series: [count - 1, count - 2], fill: () => colour(TONES[0], 0.14) }];
  }
  return options;
}
