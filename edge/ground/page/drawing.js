// What the canvases and tables share.

export const SIGMAS_95 = 2.448; // of a two-dimensional Gaussian
export const FONT = "bold 15px system-ui, sans-serif";
export const PALETTE = ["#0046c8", "#c42b00", "#00702e", "#8a00b0", "#7a5200", "#006b7a", "#c0005f"];

export function colourOf(track) {
  if (track.state === "stale") return "#666";
  const [run, id] = track.key.split("-");
  return PALETTE[(parseInt(run, 16) + Number(id)) % PALETTE.length];
}

/** A cleared context that counts in CSS pixels and is sharp on dense screens. */
export function freshContext(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: FONT, lineJoin: "round", lineCap: "round" });
  return context;
}

export function polyline(context, points, colour, width, dashes = []) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.setLineDash(dashes);
  context.stroke();
  context.setLineDash([]);
}

export function label(context, text, x, y, colour = "#000") {
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 4, fillStyle: colour });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}
