const WORLD_ZOOM = 18; // the zoom at which one unit of a scene is one pixel

// Layers of a scene on one canvas. Leaflet's renderer does the panning and zooming.
const SceneCanvas = L.Canvas.extend({
  show(layers, hidden, picked = -1) {
    Object.assign(this, { sceneLayers: layers.filter((layer) => !hidden.has(layer.label)), picked });
    if (this._bounds) this._redraw();
  },

  _draw() {
    if (!this._bounds) return;
    const layers = this.sceneLayers ?? [];
    for (const layer of layers) this.paint(layer, layer.paths);
    if (this.picked < 0) return;
    const { min, max } = this._bounds;
    Object.assign(this._ctx, { globalCompositeOperation: "destination-out", fillStyle: "#0009" });
    this._ctx.fillRect(min.x, min.y, max.x - min.x, max.y - min.y); // fades all but the selected episode
    this._ctx.globalCompositeOperation = "source-over";
    for (const layer of layers) {
      const paths = layer.paths.filter((_, i) => layer.ids?.[i] === this.picked);
      if (!layer.symbol) {
        this.paint({ color: "#222", width: layer.width + 8 }, paths);
        this.paint({ color: "#fff", width: layer.width + 4.5 }, paths);
      }
      this.paint({ ...layer, size: layer.size * 1.5, width: layer.width + 1 }, paths);
    }
  },

  paint({ color, width, core, dashed, symbol, size, bare, under }, paths) {
    const context = this._ctx;
    const scale = 2 ** (this._map.getZoom() - WORLD_ZOOM);
    const origin = this._map.getPixelOrigin();
    const shape = symbol && new Path2D(symbol);
    Object.assign(context, { lineCap: "round", lineJoin: "round", fillStyle: color });
    Object.assign(context, shape ? { strokeStyle: "#fff", lineWidth: 0.4 } : { strokeStyle: color, lineWidth: width });
    context.setLineDash(dashed ? [1, 5] : []);
    for (const path of paths) {
      let [x, y] = [path[0] * scale - origin.x, path[1] * scale - origin.y];
      if (shape) {
        context.save();
        context.transform(size, 0, 0, size, x, y);
        if (!bare && !under) context.stroke(shape);
        context.fill(shape);
        context.restore();
        continue;
      }
      context.beginPath();
      context.moveTo(x, y);
      for (let i = 2; i < path.length; i += 2) {
        const [nextX, nextY] = [path[i] * scale - origin.x, path[i + 1] * scale - origin.y];
        if (Math.abs(nextX - x) + Math.abs(nextY - y) > 2 || i === path.length - 2) context.lineTo((x = nextX), (y = nextY));
      }
      context.lineTo(x + 0.01, y); // makes a dot of a path with one point
      context.stroke();
    }
    if (core) this.paint({ color: "#fff", width: core }, paths);
  },

  // The tip and id of the topmost path under a place.
  find(place) {
    const point = this._map.project(place, WORLD_ZOOM);
    const pixel = 2 ** (WORLD_ZOOM - this._map.getZoom());
    for (const layer of this.sceneLayers.toReversed().filter((layer) => layer.tips)) {
      let [nearest, found] = [((layer.size ?? layer.width / 2) + 2) * pixel, -1];
      layer.paths.forEach((path, index) => {
        for (let i = 0; i < path.length; i += 2) {
          const from = Math.max(0, i - 2);
          const ends = [L.point(path[from], path[from + 1]), L.point(path[i], path[i + 1])];
          const distance = L.LineUtil.pointToSegmentDistance(point, ...ends);
          if (distance < nearest) [nearest, found] = [distance, index];
        }
      });
      if (found >= 0) return { tip: layer.tips[found], id: layer.ids?.[found] };
    }
  },
});

// A Leaflet map with a scene on it. Users' text only ever goes into textContent.
class SceneMap {
  constructor(map, key, { hidden = [], onPick = () => {}, onToggle = () => {} } = {}) {
    Object.assign(this, { map, key, onToggle, hidden: new Set(hidden) });
    map.createPane("scene").style.cssText = "z-index: 350; pointer-events: none";
    this.canvases = [0, 1].map(() => new SceneCanvas({ pane: "scene" }).addTo(map));
    const find = ({ latlng }) => this.canvases[1].find(latlng);
    const tooltip = L.tooltip({ className: "cerlab-tip", direction: "top", offset: [0, -8], opacity: 1 });
    map.on("mousemove", (event) => {
      const found = find(event);
      map.getContainer().style.cursor = found ? "pointer" : "";
      if (!found) return tooltip.close();
      const text = Object.assign(L.DomUtil.create("div"), { textContent: found.tip });
      tooltip.setLatLng(event.latlng).setContent(text).openOn(map);
    });
    map.on("mouseout", () => tooltip.close());
    map.on("click", (event) => onPick(find(event)?.id ?? -1));
  }

  draw(ground, overlay) {
    const lines = ({ layers }) => layers.filter((layer) => !layer.symbol);
    const symbols = ({ layers }) => layers.filter((layer) => layer.symbol && !layer.under);
    const under = ground.layers.filter((layer) => layer.under);
    if (ground !== this.ground) this.canvases[0].show(lines(ground), this.hidden);
    this.canvases[1].show([...under, ...lines(overlay), ...symbols(ground), ...symbols(overlay)], this.hidden, overlay.picked);
    Object.assign(this, { ground, overlay });
    this.key.replaceChildren();
    for (const group of overlay.legend.filter((group) => group.length)) {
      const line = L.DomUtil.create("div", "", this.key);
      if (group[0].began) L.DomUtil.create("span", "cerlab-note", line).textContent = "Began with";
      for (const layer of group) line.append(this.entry(layer));
    }
    L.DomUtil.create("div", "cerlab-note", this.key).textContent = [...ground.notes, ...overlay.notes].join(" ");
  }

  entry({ label, color, symbol, size, width, core }) {
    const button = L.DomUtil.create("button", this.hidden.has(label) ? "cerlab-off" : "");
    const line = (ink, thick) => `<path d="M-8,0H8" stroke="${ink}" stroke-width="${thick}" stroke-linecap="round"/>`;
    const shape = `<path d="${symbol}" fill="${color}" transform="scale(${size})"/>`;
    const sample = symbol ? shape : line(color, Math.min(width, 9)) + line("#fff", core ?? 0);
    const half = symbol ? 8 : 13;
    button.innerHTML = `<svg width="${2 * half}" height="16" viewBox="${-half} -8 ${2 * half} 16">${sample}</svg>`;
    button.append(label);
    button.title = "Show or hide";
    button.onclick = () => {
      if (!this.hidden.delete(label)) this.hidden.add(label);
      this.draw({ ...this.ground }, this.overlay);
      this.onToggle();
    };
    return button;
  }

  bounds([left, top, right, bottom]) {
    return L.latLngBounds(this.map.unproject([left, bottom], WORLD_ZOOM), this.map.unproject([right, top], WORLD_ZOOM));
  }

  fit(box) {
    this.map.fitBounds(this.bounds(box), { padding: [24, 24], maxZoom: 17, animate: false });
  }
}
