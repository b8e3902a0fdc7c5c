// Which part of the world the plan shows: fitted to the scene until the operator drags or zooms.

const MARGIN_PX = 70;
const SMALLEST_SCENE_M = 8;

export class Camera {
  centre = [0, 0];
  pixelsPerMetre = 50;
  #bounds = null;
  #pointers = new Map();

  constructor(canvas, changed) {
    Object.assign(this, { canvas, changed, fitting: true });
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointermove = (event) => this.#drag(event.pointerId, [event.offsetX, event.offsetY]);
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 500), [event.offsetX, event.offsetY]);
    };
  }

  toScreen = ([east, north]) => [
    this.size[0] / 2 + (east - this.centre[0]) * this.pixelsPerMetre,
    this.size[1] / 2 - (north - this.centre[1]) * this.pixelsPerMetre,
  ];

  toWorld = ([x, y]) => [
    this.centre[0] + (x - this.size[0] / 2) / this.pixelsPerMetre,
    this.centre[1] - (y - this.size[1] / 2) / this.pixelsPerMetre,
  ];

  sees(position) {
    return this.toScreen(position).every((pixel, axis) => pixel >= 0 && pixel <= this.size[axis]);
  }

  refit() {
    this.#bounds = null;
    this.fitting = true;
    this.changed();
  }

  /** The fitted area only grows, so that the picture holds still. */
  frame(positions) {
    this.size = [this.canvas.clientWidth, this.canvas.clientHeight];
    if (!this.fitting || !positions.length) return;
    this.#bounds = [0, 1].map((axis) => positions.reduce(
      ([low, high], position) => [Math.min(low, position[axis]), Math.max(high, position[axis])],
      this.#bounds?.[axis] ?? [Infinity, -Infinity],
    ));
    this.centre = this.#bounds.map(([low, high]) => (low + high) / 2);
    this.pixelsPerMetre = Math.min(...this.#bounds.map(
      ([low, high], axis) => Math.max(this.size[axis] - 2 * MARGIN_PX, 1) / Math.max(high - low, SMALLEST_SCENE_M),
    ));
  }

  zoom(factor, about = this.size.map((pixels) => pixels / 2), to = about) {
    const held = this.toWorld(about);
    this.pixelsPerMetre = Math.min(Math.max(this.pixelsPerMetre * factor, 1e-5), 1e4);
    const moved = this.toWorld(to);
    this.centre = this.centre.map((metres, axis) => metres + held[axis] - moved[axis]);
    this.fitting = false;
    this.changed();
  }

  #drag(id, to) {
    const from = this.#pointers.get(id);
    if (!from) return;
    this.#pointers.set(id, to);
    const other = [...this.#pointers].find(([otherId]) => otherId !== id)?.[1];
    const reach = (point) => Math.hypot(point[0] - other[0], point[1] - other[1]) || 1;
    if (other) this.zoom(reach(to) / reach(from), other);
    else this.zoom(1, from, to);
  }
}
