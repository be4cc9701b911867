// A least-recently-used cache of the square tiles of an image pyramid.
const MAX_CACHED_TILES = 400;
const MAX_CONCURRENT_FETCHES = 4; // a browser has six connections, and strokes must get through too
const cache = new Map();
let fetchCount = 0;

export const fetchBitmap = async (url) => createImageBitmap(await (await fetch(url)).blob());

/** The tile as last seen. If that is not of this `version`, it is fetched and `onLoaded` is called. */
export function requestTile(key, version, url, onLoaded) {
  const entry = cache.get(key) ?? {};
  cache.delete(key);
  cache.set(key, entry);
  if (cache.size > MAX_CACHED_TILES) cache.delete(cache.keys().next().value);
  if (entry.version !== version && !entry.busy && fetchCount < MAX_CONCURRENT_FETCHES) {
    entry.busy = ++fetchCount;
    fetchBitmap(url)
      .then((bitmap) => Object.assign(entry, { bitmap, version }), () => new Promise((resolve) => setTimeout(resolve, 1000)))
      .finally(() => {
        [entry.busy, fetchCount] = [false, fetchCount - 1];
        onLoaded();
      });
  }
  return { bitmap: entry.bitmap, current: entry.version === version };
}

export const getCachedTile = (key) => cache.get(key)?.bitmap;
