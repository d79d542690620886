"use strict";
const element = (id) => document.getElementById(id);
const { stops, landmarks, start, normal, interval } = JSON.parse(element("content").textContent);
const [LEFT, RIGHT, TOP, BOTTOM] = [52, 332, 8, 250];
const units = (hundredths) => hundredths.map((value) => value / 100);

function padded(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = 0.05 * (high - low) || 1;
  return [low - margin, high + margin];
}

function ticks([low, high]) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = unit * [1, 2, 5, 10].find((times) => (high - low) / (unit * times) <= 6.001);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => +((first + k) * step).toPrecision(6));
}

// Clears a panel, draws its axes, and returns ways to draw on it in the units of the data.
function panel(id, across, up, acrossLabel, upLabel) {
  const svg = element(id);
  const x = (value) => LEFT + ((value - across[0]) / (across[1] - across[0])) * (RIGHT - LEFT);
  const y = (value) => BOTTOM - ((value - up[0]) / (up[1] - up[0])) * (BOTTOM - TOP);
  function add(tag, attributes, text = "") {
    const node = document.createElementNS(svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    svg.append(node);
  }
  svg.replaceChildren();
  add("path", { class: "axis", d: `M${LEFT},${TOP}V${BOTTOM}H${RIGHT}` });
  for (const tick of ticks(across)) add("text", { x: x(tick), y: BOTTOM + 15, "text-anchor": "middle" }, tick);
  for (const tick of ticks(up)) add("text", { x: LEFT - 5, y: y(tick) + 4, "text-anchor": "end" }, tick);
  add("text", { x: (LEFT + RIGHT) / 2, y: BOTTOM + 33, "text-anchor": "middle" }, acrossLabel);
  add("text", { x: -(TOP + BOTTOM) / 2, y: 11, "text-anchor": "middle", transform: "rotate(-90)" }, upLabel);
  return {
    line: (xs, ys, kind) => add("polyline", { class: kind, points: xs.map((v, k) => [x(v), y(ys[k])]).join(" ") }),
    points: (xs, ys, kind, r) => xs.forEach((v, k) => add("circle", { class: kind, cx: x(v), cy: y(ys[k]), r })),
    band: (low, high) =>
      add("rect", { class: "interval", x: x(low), y: TOP, width: Math.max(x(high) - x(low), 1), height: BOTTOM - TOP }),
  };
}

function drawResiduals(frame) {
  const [quantiles, ordered, fitted] = [normal, frame.ordered, frame.fitted].map(units);
  const [up, radius] = [padded([-3, 3, ...ordered]), fitted.length > 200 ? 1.8 : 2.8];
  const qq = panel("qq", padded(quantiles), up, "Normal quantile", "Residual, in standard deviations");
  const [intercept, slope] = units(frame.qq_line);
  const onLine = quantiles.filter((value) => intercept + slope * value > up[0] && intercept + slope * value < up[1]);
  qq.line(onLine, onLine.map((value) => intercept + slope * value), "guide");
  qq.points(quantiles, ordered, "point", radius);
  const across = padded(fitted);
  const scatter = panel("residuals", across, up, "Fitted value, standardised", "Residual, in standard deviations");
  scatter.line(across, [0, 0], "guide");
  scatter.points(fitted, units(frame.residuals), "point", radius);
  if (frame.trend.length) scatter.line(...frame.trend.map(units), "trend");
}

function drawProfile(frame) {
  const [powers, heights] = [stops.map((stop) => stop.power), stops.map((stop) => stop.loglik)];
  const profile = panel("profile", padded(powers), padded([0, ...heights]), "Power", "Log-likelihood, less the greatest");
  profile.band(interval[0] ?? powers[0], interval[1] ?? powers.at(-1));
  profile.line(powers, heights, "curve");
  profile.points([frame.power], [frame.loglik], "here", 5);
}

function show(frame) {
  element("power").value = frame.power;
  element("value").textContent = +frame.power.toPrecision(4);
  element("formula").textContent = frame.formula;
  element("shapiro").textContent = frame.shapiro;
  drawResiduals(frame);
  drawProfile(frame);
}

element("power").addEventListener("input", ({ target }) =>
  show(stops[Math.round((target.value - target.min) / target.step)]),
);
document.querySelectorAll("button").forEach((button, k) => button.addEventListener("click", () => show(landmarks[k])));
show(start);
