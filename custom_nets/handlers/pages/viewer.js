// Draws the page's hidden images, which are RAS volumes in C order, with the patient's right on the left.
const LABEL_COLOURS = [null, [86, 180, 233], [213, 94, 0], [240, 228, 66]];
const UNCERTAINTY_COLOUR = [255, 50, 190];
const PLANES = [
  { name: "axial", normal: 2, across: 0, down: 1, sides: "RL" },
  { name: "coronal", normal: 1, across: 0, down: 2, sides: "RL" },
  { name: "sagittal", normal: 0, across: 1, down: 2, sides: "AP" },
];
const strides = [size[1] * size[2], size[2], 1];

function voxels(image) {
  const { naturalWidth: width, naturalHeight: height } = image;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0);
  const { data } = context.getImageData(0, 0, width, height);
  return new Uint8Array(width * height).map((_, voxel) => data[4 * voxel]);
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function draw(canvas, plane, slice, { grey, tint }) {
  const { width, height } = canvas;
  const pixels = new ImageData(width, height);
  const overlaid = document.getElementById("overlay").checked;
  for (let row = 0; row < height; row++) {
    for (let column = 0; column < width; column++) {
      const voxel = slice * strides[plane.normal] + (width - 1 - column) * strides[plane.across]
        + (height - 1 - row) * strides[plane.down];
      const [colour, opacity] = (overlaid && tint(voxel)) || [[0, 0, 0], 0];
      const blended = colour.map((channel) => channel * opacity + grey[voxel] * (1 - opacity));
      pixels.data.set([...blended, 255], 4 * (row * width + column));
    }
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
}

function show() {
  const result = voxels(document.getElementById("result"));
  const tints = {
    labels: (voxel) => result[voxel] >> 6 && [LABEL_COLOURS[result[voxel] >> 6], 0.5],
    uncertainty: (voxel) => [UNCERTAINTY_COLOUR, Math.max((result[voxel] & 63) - 4, 0) / 50],
  };
  const images = [...document.querySelectorAll(".sequence")].map((image) => [image.alt, voxels(image)]);
  const columns = Object.entries(tints).flatMap(
    ([kind, tint]) => images.map(([name, grey]) => ({ title: `${name}, ${kind}`, grey, tint })));

  const viewer = document.getElementById("viewer");
  viewer.style.gridTemplateColumns = `5.5rem repeat(${columns.length}, 1fr)`;
  ["", ...columns.map((column) => column.title)].forEach((textContent) => add(viewer, "div", { textContent }));
  for (const plane of PLANES) {
    const label = add(viewer, "label", { textContent: plane.name });
    const slider = add(label, "input", { type: "range", max: size[plane.normal] - 1 });
    slider.value = centre[plane.normal];
    const canvases = columns.map(() => {
      const figure = add(viewer, "figure");
      const canvas = add(figure, "canvas", { width: size[plane.across], height: size[plane.down] });
      [...plane.sides].forEach((textContent) => add(figure, "b", { textContent }));
      return canvas;
    });
    const redraw = () => canvases.forEach((canvas, index) => draw(canvas, plane, +slider.value, columns[index]));
    slider.addEventListener("input", redraw);
    document.getElementById("overlay").addEventListener("change", redraw);
    redraw();
  }
}

addEventListener("load", show);
