// Asks the station for its newest view, one request at a time, so a slow screen never falls behind.

import { Camera } from "./camera.js";
import { drawModes } from "./modes.js";
import { drawPlan } from "./plan.js";
import { fillTables } from "./tables.js";

const INTERVAL_MS = 80;
const TIMEOUT_MS = 3000;
const element = (id) => document.getElementById(id);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

let view = { nodes: [], tracks: [], links: [], overlay: {} };
let playing = true;
const camera = new Camera(element("plan"), show);

element("zoom-in").onclick = () => camera.zoom(1.5);
element("zoom-out").onclick = () => camera.zoom(1 / 1.5);
element("fit").onclick = () => camera.refit();
element("play").onclick = () => {
  playing = !playing;
  element("play").textContent = playing ? "Pause" : "Play";
};

function show() {
  element("timeline").hidden = !view.span_s;
  element("modes-section").hidden = !view.overlay.modes;
  element("demo-legend").hidden = !view.overlay.truth;
  for (const link of document.querySelectorAll(".needs-origin")) link.hidden = !view.origin;
  element("fit").setAttribute("aria-pressed", camera.fitting);
  drawPlan(camera, view);
  fillTables(view, camera);
  if (view.overlay.modes) drawModes(element("modes"), view.overlay.modes);
}

/** Moves a recording's slider on, and returns the query for its time. */
function advance(elapsedS) {
  if (!view.span_s) return "";
  const slider = element("time"), [startS, endS] = view.span_s;
  slider.max = endS - startS;
  if (playing) slider.valueAsNumber += elapsedS;
  element("clock").value = `${slider.valueAsNumber.toFixed(1)} of ${(endS - startS).toFixed(1)} s`;
  return `?t=${startS + slider.valueAsNumber}`;
}

function summarise(text, offline) {
  element("summary").textContent = text;
  element("summary").classList.toggle("alarm", offline);
  document.body.classList.toggle("offline", offline);
}

show();
for (let askedMs = performance.now(); ;) {
  const query = advance((performance.now() - askedMs) / 1000);
  askedMs = performance.now();
  try {
    view = await (await fetch(`view.json${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) })).json();
    const totals = `${counted(view.tracks.length, "track")} from ${counted(view.nodes.length, "node")}`;
    summarise(view.nodes.length ? totals : "Waiting for a node", false);
  } catch {
    summarise("No answer from the ground station: this picture is old", true);
  }
  show();
  await new Promise((resolve) => setTimeout(resolve, askedMs + INTERVAL_MS - performance.now()));
  await new Promise(requestAnimationFrame); // a hidden page asks for nothing
}
