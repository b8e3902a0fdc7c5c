// Joins the parts. It asks for one view at a time, so a slow screen never falls behind.

import { Alerts } from "./alerts.js";
import { BaseMap } from "./basemap.js";
import { Camera } from "./camera.js";
import { Picking } from "./details.js";
import { element } from "./dom.js";
import { offerExports } from "./exports.js";
import { showHeader, showHealth } from "./health.js";
import { showLegend } from "./legend.js";
import { nameTracks } from "./naming.js";
import { Plan } from "./plan.js";
import { Sites } from "./sites.js";
import { read } from "./station.js";
import { Tabs } from "./tabs.js";
import { followTheme } from "./theme.js";
import { Timeline } from "./timeline.js";
import { showTracks } from "./tracks.js";
import { Sketch, showZones } from "./zones.js";

const VIEW_INTERVAL_MS = 80;
const SITE_INTERVAL_MS = 500;
const UNAUTHORIZED = 401;
const CURRENT_S = 15; // for which an event is a matter of the present

const sleep = (ms) => new Promise((resolve) => { setTimeout(resolve, ms); });

let view = { origin: null, nodes: [], tracks: [], links: [], alarms: [], overlay: {} };
let site = { origin: null, nodes: [], finds: [], events: [] }; // at the moment shown
let latestFinds = [];
let outage = "";
let siteOutage = "";
let isRedrawDue = false;
let hurrySite = () => {};

const camera = new Camera(element("map"), { changed, tapped });
const baseMap = new BaseMap(camera);
const plan = new Plan(camera, baseMap);
const sites = new Sites(changed);
const sketch = new Sketch(changed);
const picking = new Picking({ changed, reveal });
const alerts = new Alerts({ changed, open: openAlert });
const timeline = new Timeline(() => {
  hurrySite();
  changed();
});
const tabs = new Tabs(() => {
  if (tabs.panel !== "zones-panel") sketch.open(false);
  if (element("details").offsetTop <= element(tabs.panel).offsetTop) picking.pick(null); // it would hide the panel
  changed();
});

function changed() {
  if (!isRedrawDue) requestAnimationFrame(redraw);
  isRedrawDue = true;
}

function tapped(point) {
  if (sketch.isOpen) sketch.add(camera.toWorld(point));
  else picking.pick(plan.keyAt(point));
  changed();
}

function reveal({ frame, position }) {
  sites.chosen = frame;
  if (position && stage().frame === frame) camera.reveal(position);
}

/** An older event whose track has gone is shown at its own moment. */
function openAlert({ key, kind, track, unix_s: unixS }) {
  const isCurrent = unixS == null || Math.abs(view.unix_s - unixS) < CURRENT_S;
  if (kind !== "find" && !isCurrent && !view.tracks.some((each) => each.key === track)) timeline.pauseAt(unixS);
  picking.pick(kind === "find" ? key : track);
}

/** Points the camera at the chosen site, and returns what is on it. */
function stage() {
  const scene = sites.scene(view, site);
  const followed = new Set(view.tracks.filter(({ state }) => state !== "stale").map(({ key }) => key));
  // A find is renewed seldom, so its pin would trail behind a track that is still followed.
  scene.finds = scene.finds.filter(({ key, track }) => key === picking.key || (alerts.findsMatter && !followed.has(track)));
  if (!view.nodes.length) scene.origin ??= baseMap.origin;
  camera.lookAt(view.nodes.length ? scene.frame : null, scene.origin);
  baseMap.place(scene);
  sketch.place(scene);
  if (!sketch.isOpen) camera.fit(plan.extent(scene));
  baseMap.layTiles();
  return scene;
}

function redraw() {
  isRedrawDue = false;
  picking.show(view, [...site.finds, ...latestFinds]);
  const scene = stage(), troubles = [outage || siteOutage, ...view.alarms, baseMap.trouble].filter(Boolean);
  showHeader(view, troubles);
  timeline.show();
  plan.draw(scene, picking.key, sketch.positions());
  document.body.classList.toggle("offline", Boolean(outage) && !view.ended);
  element("fit").setAttribute("aria-pressed", camera.fitting);
  ({
    "tracks-panel": () => showTracks(view, scene, camera, picking),
    "alerts-panel": () => alerts.showList(picking.key),
    "zones-panel": () => {
      showZones(site);
      sketch.show();
    },
    "health-panel": () => showHealth(view, view.ended ? [] : troubles, picking),
    "legend-panel": () => showLegend(view),
  })[tabs.panel]?.();
}

async function followView() {
  for (;;) {
    const due = sleep(VIEW_INTERVAL_MS);
    timeline.advance();
    try {
      const { t } = timeline;
      view = await read("view.json", t);
      nameTracks(view);
      timeline.take(view, t);
      outage = "";
    } catch ({ status }) {
      outage = status === UNAUTHORIZED ? "Open the address that the station printed: this picture is old"
        : "No answer from the ground station: this picture is old";
    }
    changed();
    await due;
    await new Promise(requestAnimationFrame); // a hidden page asks for no views
  }
}

/** Alerts follow the present, also while the page is hidden or shows the past. */
async function followSite() {
  for (let isMapLoaded = false; ;) {
    const hurried = new Promise((resolve) => { hurrySite = resolve; });
    try {
      const { isPast, t } = timeline;
      site = await read("site.json", t);
      const latest = isPast ? await read("site.json") : site;
      latestFinds = latest.finds;
      alerts.take(latest, timeline.isRecording);
      if (!isMapLoaded) baseMap.load(await read("map/about.json"));
      [isMapLoaded, siteOutage] = [true, ""];
    } catch {
      siteOutage = "Finds and events do not arrive from the ground station";
    }
    changed();
    await Promise.race([hurried, sleep(SITE_INTERVAL_MS)]);
  }
}

element("zoom-in").onclick = () => camera.map.zoomIn();
element("zoom-out").onclick = () => camera.map.zoomOut();
element("fit").onclick = () => {
  camera.refit();
  changed();
};
element("health-sign").onclick = () => tabs.open("health-panel");
followTheme(changed);
offerExports(() => view.unix_s);
tabs.open("tracks-panel");
followView();
followSite();
