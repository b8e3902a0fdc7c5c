// The demo's ISVMD modes, one strip each.

import { PALETTE, freshContext, label, polyline } from "./drawing.js";

export function drawModes(canvas, modes) {
  const context = freshContext(canvas), stripPx = canvas.clientHeight / modes.length;
  modes.forEach(({ frequency_hz: frequencyHz, samples }, strip) => {
    const peak = Math.max(...samples.map(Math.abs)) || 1, colour = PALETTE[strip % PALETTE.length];
    const points = samples.map((sample, index) => [
      90 + (canvas.clientWidth - 90) * index / samples.length,
      stripPx * (strip + 0.5 - 0.4 * sample / peak),
    ]);
    polyline(context, points, colour, 1.5);
    label(context, `${(frequencyHz / 1000).toFixed(1)} kHz`, 0, stripPx * (strip + 0.5) + 5, colour);
  });
}
