// Renders item attributes, and images from the hosts that the worker allows.

import { h } from "./dom.js";

const IMAGE_NAME_PATTERN = /(^|[^a-z])(image|img|photo|picture|thumbnail)/;

export const formatAttribute = (value) => (Array.isArray(value) ? value.join(", ") : `${value}`);

/** Each of `imageHosts` is `host[:port]` or `scheme://host[:port]`, as in the img-src directive. */
function isAllowedImageUrl(text, imageHosts) {
  if (typeof text !== "string" || !URL.canParse(text)) return false;
  const url = new URL(text);
  if (url.username || url.password) return false;
  const getOrigins = (host) =>
    host.includes("://") ? [host] : [`https://${host}`, `${location.protocol}//${host}`];
  return imageHosts.flatMap(getOrigins).some((origin) => new URL(origin).origin === url.origin);
}

/** The first image in `attributes` whose host is in `imageHosts`, or null. */
export function ItemImage(attributes, imageHosts) {
  const src = Object.entries(attributes ?? {})
    .filter(([name]) => IMAGE_NAME_PATTERN.test(name))
    .flatMap(([, value]) => value)
    .find((value) => isAllowedImageUrl(value, imageHosts));
  if (!src) return null;
  const onerror = (event) => event.target.remove();
  return h("img.item-image", { alt: "", referrerpolicy: "no-referrer", onerror, src });
}
