// Turns what is drawn or dropped into 28 x 28 pixels, and shows what the network makes of them.

import start from "./lenet.js";

const classes = ["T-shirt", "Trousers", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"];
const side = 28;
const canvas = document.querySelector("canvas");
const pen = canvas.getContext("2d", { willReadFrequently: true });
const status = document.querySelector("[role=status]");
const table = document.querySelector("table");

async function openNetwork() {
  const [network, response] = await Promise.all([start(), fetch("lenet.safetensors")]);
  if (!response.ok) throw new Error(`lenet.safetensors: ${response.status} ${response.statusText}`);
  network.FS.writeFile("lenet.safetensors", new Uint8Array(await response.arrayBuffer()));
  const complaint = network.ccall("load_weights", "string", ["string"], ["lenet.safetensors"]);
  if (complaint) throw new Error(complaint);
  return network;
}

/** The mean brightness of each cell. The network has seen only dark backgrounds, so a light one is inverted. */
function cells() {
  const { data, width } = pen.getImageData(0, 0, canvas.width, canvas.height);
  const each = width / side;
  const sums = new Float64Array(side * side);
  for (let pixel = 0; pixel < width * width; ++pixel) {
    const cell = Math.floor(pixel / width / each) * side + Math.floor((pixel % width) / each);
    sums[cell] += (data[4 * pixel] + data[4 * pixel + 1] + data[4 * pixel + 2]) / (3 * 255 * each * each);
  }
  const corners = sums[0] + sums[side - 1] + sums[side * (side - 1)] + sums[side * side - 1];
  return corners > 2 ? sums.map((brightness) => 1 - brightness) : sums;
}

function classify(network) {
  const pixels = network._image_pixels() / 4;
  network.HEAPF32.set(cells(), pixels);
  const first = network._classify_image() / 4;
  const odds = [...network.HEAPF32.subarray(first, first + classes.length)];
  status.textContent = classes[odds.indexOf(Math.max(...odds))];
  table.replaceChildren();
  odds.forEach((share, place) => {
    const row = table.insertRow();
    row.appendChild(document.createElement("th")).textContent = classes[place];
    row.insertCell().appendChild(document.createElement("meter")).value = share;
    row.insertCell().textContent = `${(100 * share).toFixed(1)}%`;
  });
}

function fill(colour) {
  pen.fillStyle = colour;
  pen.fillRect(0, 0, canvas.width, canvas.height);
}

function clear() {
  fill("black");
  table.replaceChildren();
  status.textContent = "Ready.";
}

/** It keeps the picture's proportions, on the colour of its corner. */
async function show(file) {
  const picture = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is no picture that this browser can read.`);
  });
  const scale = canvas.width / Math.max(picture.width, picture.height);
  const [width, height] = [scale * picture.width, scale * picture.height];
  pen.imageSmoothingEnabled = scale < 1;
  fill("white");
  pen.drawImage(picture, 0, 0, 1, 1, 0, 0, canvas.width, canvas.height);
  pen.drawImage(picture, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
}

function listen(network) {
  const take = (file) => file && show(file).then(() => classify(network)).catch(complain);
  const draw = (event) => {
    pen.lineTo(event.offsetX, event.offsetY);
    pen.stroke();
    classify(network);
  };
  Object.assign(pen, { strokeStyle: "white", lineWidth: 36, lineCap: "round", lineJoin: "round" });
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pen.beginPath();
    pen.moveTo(event.offsetX, event.offsetY);
    draw(event);
  };
  canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && draw(event);
  document.querySelector("button").onclick = clear;
  document.querySelector("input").onchange = (event) => take(event.target.files[0]);
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    take(event.dataTransfer.files[0]);
  };
  clear();
}

function complain(failure) {
  table.replaceChildren();
  status.textContent = failure.message;
}

openNetwork().then(listen).catch(complain);
