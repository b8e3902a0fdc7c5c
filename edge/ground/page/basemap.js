// The map beneath the picture: tiles, or a floor plan. Its trouble stops nothing else.

import { element, write } from "./dom.js";
import { WorldFrame } from "./geodesy.js";

const ZOOMS_SHRUNK = 3; // below its widest level a map would take too many tiles
const FARTHEST_PX = 1e5; // from where the tiles were first laid; at many times this, a browser no longer draws them

/** Leaflet drops all tiles at each jump of the view, which flickers. These stay until the new ones have come. */
const SteadyTiles = L.TileLayer.extend({
  getEvents() {
    const { viewprereset: _, ...events } = L.TileLayer.prototype.getEvents.call(this);
    return events;
  },
});

export class BaseMap {
  #about = {};
  #failure = "";
  #tiles; #image; #camera; #origin; #laidAt;
  #shown = false;
  #unplaced = false;

  constructor(camera) {
    this.#camera = camera;
  }

  async load(about) {
    this.#about = about;
    if (about.tiles) {
      const [minNativeZoom, maxNativeZoom] = about.zooms;
      this.#tiles = new SteadyTiles(about.tiles, {
        minNativeZoom, maxNativeZoom, minZoom: minNativeZoom - ZOOMS_SHRUNK, maxZoom: this.#camera.map.getMaxZoom(),
      });
      this.#tiles.on("loading", () => { this.#failure = ""; });
      this.#tiles.on("tileerror", () => { this.#failure = "some of the map's tiles cannot be read"; });
    } else if (about.plan) {
      const image = Object.assign(new Image(), { src: about.plan });
      await image.decode().then(() => { this.#image = image; }, () => { this.#failure = "the floor plan's image is damaged"; });
    }
  }

  get trouble() {
    return this.#about.trouble || this.#failure || (this.#unplaced ? "the map is not shown, as no node has coordinates" : "");
  }

  get isShown() {
    return this.#shown && Boolean(this.#tiles ?? this.#image);
  }

  /** Where the map lies, to look at until a node is heard. */
  get origin() {
    const known = this.#about.bounds_deg?.[0] ?? this.#about.points?.[0].position_deg;
    return known ? [...known, 0] : null;
  }

  /** It belongs to the shared site only, and one in degrees needs that site to have coordinates. */
  place(scene) {
    const inDegrees = Boolean(this.#tiles ?? this.#about.points?.[0].position_deg);
    this.#origin = scene.origin;
    this.#shown = scene.isMain && (!inDegrees || this.#camera.onEarth);
    this.#unplaced = inDegrees && scene.isMain && !scene.origin && scene.nodes.length > 0;
    write(element("credit"), (this.#shown && this.#about.credit) || "");
  }

  /** Once the camera has moved, so that no tile is fetched for a place that is not shown. */
  layTiles() {
    if (!this.#tiles) return;
    const { map } = this.#camera, centre = map.getCenter();
    const isFar = this.#laidAt && map.project(centre).distanceTo(map.project(this.#laidAt)) > FARTHEST_PX;
    if (isFar || !this.#shown) this.#tiles.remove();
    if (this.#shown && !map.hasLayer(this.#tiles)) {
      this.#tiles.addTo(map);
      this.#laidAt = centre;
    }
  }

  /** East and north of its corners. */
  corners() {
    if (!this.isShown) return [];
    if (this.#tiles) return this.#about.bounds_deg?.map((corner) => new WorldFrame(this.#origin).toLocal(corner)) ?? [];
    const { width, height } = this.#image, placing = this.#placing();
    return [[0, 0], [width, 0], [0, height], [width, height]]
      .map(([x, y]) => placing.transformPoint({ x, y })).map(({ x, y }) => [x, -y]);
  }

  drawPlan({ context, colours }) {
    if (!this.#shown || !this.#image) return;
    const [[x, y], right, down] = this.corners().map(this.#camera.toScreen);
    context.save();
    context.transform(right[0] - x, right[1] - y, down[0] - x, down[1] - y, x, y);
    context.globalAlpha = colours.mapOpacity;
    context.drawImage(this.#image, 0, 0, 1, 1);
    context.restore();
  }

  /** The turn, scale and shift that carry the image's two pixels to their metres east and south. */
  #placing() {
    const { points } = this.#about, [[x0, y0], [x1, y1]] = points.map(({ pixel }) => pixel);
    const [[east0, north0], [east1, north1]] = points
      .map((point) => point.position_m ?? new WorldFrame(this.#origin).toLocal(point.position_deg));
    const turnDeg = (Math.atan2(north0 - north1, east1 - east0) - Math.atan2(y1 - y0, x1 - x0)) * 180 / Math.PI;
    const scale = Math.hypot(east1 - east0, north1 - north0) / Math.hypot(x1 - x0, y1 - y0);
    return new DOMMatrix().translate(east0, -north0).rotate(turnDeg).scale(scale).translate(-x0, -y0);
  }
}
