// The side panel. Names come from the field, so they only ever enter the page as text.

import { SIGMAS_95, colourOf } from "./drawing.js";

const MAX_TRACK_ROWS = 100;
const COPIED_MS = 700;
const element = (id) => document.getElementById(id);

export function fillTables(view, camera) {
  const listed = view.tracks.filter((track) => camera.sees(track.position)).slice(0, MAX_TRACK_ROWS);
  const unlisted = view.tracks.length - listed.length;
  element("more").textContent = unlisted ? `${unlisted} more; zoom to them to list them.` : "";
  element("place-heading").textContent = `${view.origin ? "Latitude, longitude" : "East, north in m"} (tap to copy)`;
  fill(element("tracks"), listed, (track) => track.key, (track) => [
    { text: track.label, colour: colourOf(track), detail: view.nodes.length > 1 ? track.nodes.join(" + ") : "" },
    { text: track.state, alarm: track.state === "stale" },
    number(Math.hypot(...track.velocity), 1),
    number(SIGMAS_95 * track.ellipse[0], 2),
    { copy: placeOf(track) },
  ]);
  const places = view.tracks.filter((track) => track.ambiguity).slice(0, MAX_TRACK_ROWS)
    .flatMap((track) => track.ambiguity.places.map((place, index) => ({ track, place, index })));
  element("places-section").hidden = !places.length;
  fill(element("places"), places, ({ track, index }) => `${track.key}-${index}`, ({ track, place, index }) => [
    { text: `${track.label} ${"AB"[index]}`, colour: colourOf(track) },
    { text: `${Math.round(100 * place.weight)}%`, numeric: true },
    { text: index ? "" : leg(track.ambiguity) },
    { copy: placeOf(place) },
  ]);
  fill(element("nodes"), view.nodes, (node) => node.status.run_id, ({ status, health: faults, stale, silent_s: silentS }) => [
    { text: status.name },
    health(stale ? `silent for ${Math.round(silentS)} s` : faults),
    number(status.frames),
    number(status.bad_frames + status.dropped_frames),
  ]);
  element("links-section").hidden = !view.links.length;
  fill(element("links"), view.links, (link) => link.url, (link) => [
    { text: link.url }, health(link.down ? "down" : ""), number(link.bad_frames),
  ]);
}

const number = (value, decimals = 0) => ({ text: value.toFixed(decimals), numeric: true });
const leg = ({ bearing_deg: bearingDeg, distance_m: distanceM }) =>
  `${Math.round(distanceM)} m on ${String(Math.round(bearingDeg) % 360).padStart(3, "0")}°`;
const health = (fault) => ({ text: fault || "ok", alarm: Boolean(fault) });

function placeOf({ geodetic, position }) {
  return (geodetic ?? position).slice(0, 2).map((value) => value.toFixed(geodetic ? 7 : 2)).join(", ");
}

/** Rows are kept from one update to the next, so that a tap lands on the one it began on. */
function fill(body, items, keyOf, cellsOf) {
  const rows = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  for (const item of items) {
    const key = String(keyOf(item)), row = rows.get(key) ?? body.insertRow();
    rows.delete(key);
    row.dataset.key = key;
    cellsOf(item).forEach((content, index) => fillCell(row.cells[index] ?? row.insertCell(), content));
  }
  for (const row of rows.values()) row.remove();
}

function fillCell(cell, { text, detail, colour = "", alarm = false, numeric = false, copy }) {
  if (copy) {
    (cell.firstChild ?? cell.appendChild(copyButton())).textContent = copy;
    return;
  }
  cell.textContent = text;
  if (detail) cell.appendChild(document.createElement("small")).textContent = detail;
  cell.style.color = colour;
  cell.classList.toggle("alarm", alarm);
  cell.classList.toggle("number", numeric);
}

function copyButton() {
  const button = document.createElement("button");
  button.onclick = () => {
    // The clipboard API is barred on plain HTTP, which is how a tablet reaches the station.
    getSelection().selectAllChildren(button);
    document.execCommand("copy");
    getSelection().removeAllRanges();
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), COPIED_MS);
  };
  return button;
}
