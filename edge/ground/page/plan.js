// The plan view: north up, one scale on both axes.

import { SIGMAS_95, colourOf, freshContext, label, polyline } from "./drawing.js";

const MIN_GRID_PX = 70;
const MAX_DETAILED_TRACKS = 150; // beyond this, labels and ellipses only hide each other

export function drawPlan(camera, view) {
  const ambiguous = view.tracks.filter((track) => track.ambiguity);
  const searched = ambiguous.flatMap(({ ambiguity }) => [...ambiguity.places, { position: ambiguity.receiver }]);
  camera.frame([...view.nodes, ...view.tracks, ...searched].map((each) => each.position).concat(view.overlay.anchors ?? []));
  const context = freshContext(camera.canvas);
  const gridM = drawGrid(context, camera);
  for (const node of view.nodes) drawNode(context, camera, node, view.nodes.length <= MAX_DETAILED_TRACKS / 5);
  drawOverlay(context, camera, view.overlay);
  const visible = view.tracks.filter((track) => camera.sees(track.position));
  for (const track of visible) drawTrack(context, camera, track, visible.length <= MAX_DETAILED_TRACKS);
  for (const track of ambiguous.slice(0, MAX_DETAILED_TRACKS)) drawAmbiguity(context, camera, track);
  drawScale(context, camera, gridM);
}

/** The node's position, then the far edge of its field of view. */
function outline({ position, status }) {
  if (!status.field_of_view_deg) return [position];
  const arc = Array.from({ length: 25 }, (_, index) => {
    const bearing = (status.heading_deg + (index / 24 - 0.5) * status.field_of_view_deg) * Math.PI / 180;
    return [position[0] + status.range_m * Math.sin(bearing), position[1] + status.range_m * Math.cos(bearing)];
  });
  return [position, ...arc];
}

function drawGrid(context, camera) {
  const leastM = MIN_GRID_PX / camera.pixelsPerMetre;
  const stepM = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(leastM))).find((m) => m >= leastM);
  const [width, height] = camera.size, stepPx = stepM * camera.pixelsPerMetre;
  const [left, top] = camera.toScreen([0, 0]).map((pixel) => pixel % stepPx);
  for (let x = left; x < width; x += stepPx) polyline(context, [[x, 0], [x, height]], "#ccc", 1);
  for (let y = top; y < height; y += stepPx) polyline(context, [[0, y], [width, y]], "#ccc", 1);
  return stepM;
}

function drawScale(context, camera, metres) {
  const y = camera.size[1] - 18, right = 18 + metres * camera.pixelsPerMetre;
  polyline(context, [[18, y - 7], [18, y], [right, y], [right, y - 7]], "#000", 3);
  label(context, metres >= 1000 ? `${metres / 1000} km` : `${+metres.toPrecision(1)} m`, 26, y - 8);
  polyline(context, [[26, 52], [26, 20], [19, 30], [26, 20], [33, 30]], "#000", 3);
  label(context, "N", 38, 42);
}

function drawNode(context, camera, node, named) {
  const colour = node.stale ? "#b00000" : "#000", edge = outline(node).map(camera.toScreen), [x, y] = edge[0];
  polyline(context, [...edge, edge[0]], "#555", 1.5);
  context.fillStyle = "#0046c80d";
  context.fill();
  context.fillStyle = colour;
  context.fillRect(x - 7, y - 7, 14, 14);
  if (named) label(context, node.status.name, x + 12, y + 18, colour);
}

function drawOverlay(context, camera, { points = [], truth = [], anchors = [] }) {
  context.fillStyle = "#555";
  for (const [x, y] of points.map(camera.toScreen)) context.fillRect(x - 1.5, y - 1.5, 3, 3);
  for (const [x, y] of anchors.map(camera.toScreen)) {
    polyline(context, [[x, y - 8], [x + 7, y + 6], [x - 7, y + 6], [x, y - 8]], "#000", 2);
  }
  for (const [x, y] of truth.map(camera.toScreen)) {
    polyline(context, [[x - 11, y], [x + 11, y], [x, y], [x, y - 11], [x, y + 11]], "#000", 2);
  }
}

function drawTrack(context, camera, track, detailed) {
  const colour = colourOf(track), [x, y] = camera.toScreen(track.position);
  const trail = Array.from({ length: track.trail.length / 2 }, (_, index) => track.trail.slice(2 * index, 2 * index + 2));
  polyline(context, [...trail.map(camera.toScreen), [x, y]], colour, 2);
  if (detailed) {
    drawEllipse(context, camera, [...track.position.slice(0, 2), ...track.ellipse], colour, []);
    if (track.state !== "stale" && track.forecast.length) {
      polyline(context, [[x, y], ...track.forecast.map(camera.toScreen)], colour, 3, [6, 6]);
      drawEllipse(context, camera, track.forecast.at(-1), colour, [4, 5]);
    }
  }
  context.beginPath();
  context.arc(x, y, detailed ? 6 : 3, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: track.state === "live" ? colour : "#fff", strokeStyle: colour, lineWidth: 3 });
  context.fill();
  context.stroke();
  if (detailed) label(context, track.label, x + 11, y - 11, colour);
}

/** A diamond at each place that fits, and an arrow from the receiver to the one to fly to. */
function drawAmbiguity(context, camera, track) {
  const colour = colourOf(track), { places, receiver, bearing_deg: bearingDeg } = track.ambiguity;
  const [tipX, tipY] = camera.toScreen(places[0].position);
  const back = (pixels, degrees) => {
    const angle = (bearingDeg + degrees) * Math.PI / 180;
    return [tipX - pixels * Math.sin(angle), tipY + pixels * Math.cos(angle)];
  };
  polyline(context, [camera.toScreen(receiver), back(14, 0), back(30, 16), back(14, 0), back(30, -16)], "#000", 3);
  places.forEach(({ position, weight, radius_m: radiusM }, index) => {
    const [x, y] = camera.toScreen(position), sigmaM = radiusM / SIGMAS_95;
    drawEllipse(context, camera, [position[0], position[1], sigmaM, sigmaM, 0], colour, [2, 6]);
    polyline(context, [[x, y - 10], [x + 10, y], [x, y + 10], [x - 10, y], [x, y - 10]], colour, 3);
    label(context, `${"AB"[index]} ${Math.round(100 * weight)}%`, x + 14, y - 8, colour);
  });
}

function drawEllipse(context, camera, [east, north, major, minor, angle], colour, dashes) {
  const scale = SIGMAS_95 * camera.pixelsPerMetre;
  context.beginPath();
  context.ellipse(...camera.toScreen([east, north]), major * scale, minor * scale, -angle, 0, 2 * Math.PI);
  Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 });
  context.setLineDash(dashes);
  context.stroke();
  context.setLineDash([]);
}
