// The auction-recs tracker: reports impressions, clicks, views and searches from a page.
// It has no dependencies. docs/tracking.md describes its markup and its JavaScript interface.
(() => {
  "use strict";

  const script = document.currentScript;
  if (!script || window.auctionRecs) return;

  const CARD_SELECTOR = "[data-ar-item]";
  const PAGE_SELECTOR = "[data-ar-view], [data-ar-search], [data-ar-category]";
  const MIN_VISIBLE_RATIO = 0.5;
  const MIN_VISIBLE_MS = 1000;
  const BATCH_DELAY_MS = 2000;
  const MAX_RETRY_DELAY_MS = 60_000;
  const MAX_EVENT_AGE_MS = 300_000; // the server dates an event on arrival
  const MAX_QUEUE_LENGTH = 500;
  const MAX_BATCH_LENGTH = 100;
  const MAX_BATCH_BYTES = 30_000;
  const MAX_KEEPALIVE_BYTES = 60_000; // browsers allow 64 KiB in flight
  const CLICK_MAX_AGE_MS = 30_000;
  const COOKIE_NAME = "ar_visitor";
  const COOKIE_MAX_AGE_SECONDS = 365 * 86_400;
  const CLICKS_STORAGE_KEY = "ar_clicks";

  const apiUrl = new URL("../api/v1/", script.src);
  const { key, clicks, cookieDomain } = script.dataset;

  // Sending

  // Each visitor has its own queue, so that `identify` never reassigns an earlier event.
  const createVisitor = (token) => ({ token, isAnonymous: !token, queue: [], failureCount: 0 });
  let currentVisitor = createVisitor(script.dataset.visitor);
  let keepaliveBytes = 0;
  const pendingSends = new Set();

  const countBytes = (text) => new TextEncoder().encode(text).length;
  const logWarning = (message) => console.warn(`auction-recs: ${message}`);

  function readCookie() {
    const entry = document.cookie.split("; ").find((text) => text.startsWith(`${COOKIE_NAME}=`));
    return entry?.slice(COOKIE_NAME.length + 1);
  }

  function writeCookie(token) {
    document.cookie =
      `${COOKIE_NAME}=${token}; Path=/; SameSite=Lax; Max-Age=${token ? COOKIE_MAX_AGE_SECONDS : 0}` +
      (cookieDomain ? `; Domain=${cookieDomain}` : "") +
      (location.protocol === "https:" ? "; Secure" : "");
  }

  // A string body is sent as text/plain, which needs no preflight. Unlike sendBeacon, fetch sends
  // the Origin header under every referrer policy. A network error has status 0.
  async function postRequest(route, body = "") {
    const byteCount = countBytes(body);
    const keepalive = keepaliveBytes + byteCount <= MAX_KEEPALIVE_BYTES;
    if (keepalive) keepaliveBytes += byteCount;
    try {
      const url = new URL(`${route}?key=${encodeURIComponent(key)}`, apiUrl);
      const response = await fetch(url, { method: "POST", body, keepalive, credentials: "omit" });
      const content = await response.json().catch(() => ({}));
      const retryAfterMs = 1000 * Number(response.headers.get("Retry-After")) || 0;
      return { status: response.status, content, retryAfterMs };
    } catch {
      return { status: 0, content: {}, retryAfterMs: 0 };
    } finally {
      if (keepalive) keepaliveBytes -= byteCount;
    }
  }

  const isRetryable = ({ status }) => [0, 408, 429].includes(status) || status >= 500;

  function scheduleFlush(visitor, delayMs) {
    visitor.timer ??= setTimeout(() => flushVisitor(visitor), delayMs);
  }

  function scheduleRetry(visitor, minDelayMs) {
    const backoffMs = Math.min(MAX_RETRY_DELAY_MS, 1000 * 2 ** visitor.failureCount++);
    scheduleFlush(visitor, Math.max(minDelayMs, backoffMs * (1 + Math.random())));
  }

  async function fetchAnonymousToken(visitor) {
    const result = await postRequest("visitors/anonymous");
    if (result.content.token) {
      visitor.token = readCookie() || result.content.token; // another tab may have been first
      writeCookie(visitor.token);
    } else if (isRetryable(result)) {
      scheduleRetry(visitor, result.retryAfterMs);
    } else {
      visitor.isRefused = true;
      logWarning(result.content.error?.message ?? `status ${result.status}`);
    }
  }

  function takeBatch(queue) {
    let length = 0;
    let byteCount = 0;
    while (length < Math.min(queue.length, MAX_BATCH_LENGTH)) {
      byteCount += countBytes(JSON.stringify(queue[length].event));
      if (length && byteCount > MAX_BATCH_BYTES) break;
      length++;
    }
    return queue.splice(0, length);
  }

  async function sendBatch(visitor, batch) {
    const { token } = visitor;
    const events = batch.map((entry) => entry.event);
    const result = await postRequest("track", JSON.stringify({ visitor: token, events }));
    const { error, rejected = [] } = result.content;
    const isTokenRefused = result.status === 401 && error?.field === "visitor";
    if (isTokenRefused && visitor.isAnonymous) {
      if (readCookie() === token) writeCookie("");
      if (visitor.token === token) visitor.token = undefined;
    } else if (!isRetryable(result)) {
      visitor.failureCount = 0;
      visitor.isRefused = result.status === 401 || result.status === 403;
      if (error) logWarning(error.message);
      for (const row of rejected) logWarning(`${row.field} ${row.message}`);
      return;
    }
    visitor.queue.unshift(...batch);
    scheduleRetry(visitor, result.retryAfterMs);
  }

  // With a token, every request starts before the first await, which an unloading page needs.
  async function sendQueue(visitor) {
    visitor.queue = visitor.queue.filter((entry) => Date.now() - entry.time < MAX_EVENT_AGE_MS);
    if (visitor.isRefused || !visitor.queue.length) return;
    if (!visitor.token && (visitor.token = readCookie())) writeCookie(visitor.token); // renews it
    if (!visitor.token) {
      visitor.tokenRequest ??= fetchAnonymousToken(visitor);
      await visitor.tokenRequest;
      visitor.tokenRequest = undefined;
    }
    const sends = [];
    while (visitor.token && visitor.queue.length) {
      sends.push(sendBatch(visitor, takeBatch(visitor.queue)));
    }
    await Promise.all(sends);
  }

  function flushVisitor(visitor) {
    clearTimeout(visitor.timer);
    visitor.timer = undefined;
    const send = sendQueue(visitor).finally(() => pendingSends.delete(send));
    pendingSends.add(send);
  }

  // Resolves once every event so far has had one attempt.
  async function flush() {
    flushVisitor(currentVisitor);
    await Promise.all(pendingSends);
  }

  function track(type, fields = {}) {
    const visitor = currentVisitor;
    if (visitor.isRefused || visitor.queue.length >= MAX_QUEUE_LENGTH) return;
    const eventId = crypto.getRandomValues(new Uint32Array(3)).join("-");
    visitor.queue.push({ event: { event_id: eventId, ...fields, type }, time: Date.now() });
    // The next list should reflect a view, and the page may unload before a token arrives.
    const isUrgent = type !== "impression" || !visitor.token;
    if (isUrgent && !visitor.failureCount) flushVisitor(visitor);
    else scheduleFlush(visitor, BATCH_DELAY_MS);
  }

  // `token` comes from POST visitors/sign. Without one, the visitor is anonymous.
  function identify(token) {
    flushVisitor(currentVisitor);
    currentVisitor = createVisitor(token);
  }

  // Impressions

  const reportedImpressions = new Set();
  const visibleCards = new Map(); // to the timer that will report the card

  function readCard(card) {
    const requestId = card.closest("[data-ar-request]")?.dataset.arRequest;
    return { item_id: card.dataset.arItem, request_id: requestId || undefined };
  }

  function reportImpression(card) {
    const fields = readCard(card);
    const identity = JSON.stringify(fields);
    if (!fields.item_id || !fields.request_id || reportedImpressions.has(identity)) return;
    reportedImpressions.add(identity);
    track("impression", fields);
  }

  function restartTimer(card) {
    clearTimeout(visibleCards.get(card));
    const reportCard = () => document.hidden || reportImpression(card);
    visibleCards.set(card, setTimeout(reportCard, MIN_VISIBLE_MS));
  }

  function cancelTimer(card) {
    clearTimeout(visibleCards.get(card));
    visibleCards.delete(card);
  }

  const intersectionObserver = new IntersectionObserver(
    (entries) => {
      for (const { target, intersectionRatio, intersectionRect } of entries) {
        // A card over twice the viewport's height can never reach the ratio.
        const fillsViewport = intersectionRect.height >= MIN_VISIBLE_RATIO * innerHeight;
        if (intersectionRatio < MIN_VISIBLE_RATIO && !fillsViewport) cancelTimer(target);
        else if (!visibleCards.has(target)) restartTimer(target);
      }
    },
    { threshold: [0, 0.1, 0.25, MIN_VISIBLE_RATIO] },
  );

  // Clicks and page views

  // A click is sent as a view, so the listing's page, in any tab, must not send that view again.
  // Returns whether `itemId` had a recent click, and sets or clears it.
  function swapRecentClick(itemId, isClicked) {
    try {
      const stored = JSON.parse(localStorage.getItem(CLICKS_STORAGE_KEY)) ?? [];
      const times = new Map(stored.filter(([, time]) => Date.now() - time < CLICK_MAX_AGE_MS));
      const wasClicked = times.delete(itemId);
      if (isClicked) times.set(itemId, Date.now());
      if (times.size) localStorage.setItem(CLICKS_STORAGE_KEY, JSON.stringify([...times]));
      else localStorage.removeItem(CLICKS_STORAGE_KEY);
      return wasClicked;
    } catch {
      return false; // storage is blocked
    }
  }

  function handleClick({ target, button }) {
    const link = target.closest?.("a[href]");
    const card = link && target.closest(CARD_SELECTOR);
    if (!card || button > 1) return; // 2 opens the context menu
    reportImpression(card);
    if (clicks === "off" || link.closest("[data-ar-ignore]")) return;
    if (!swapRecentClick(card.dataset.arItem, true)) track("view", readCard(card));
  }

  const reportedPages = new WeakMap(); // an element, to the attributes last reported for it

  function reportPage(element) {
    const { arView, arSearch, arCategory } = element.dataset;
    const identity = JSON.stringify([arView, arSearch, arCategory]);
    if (reportedPages.get(element) === identity) return;
    reportedPages.set(element, identity);
    const category = { category_id: arCategory || undefined };
    if (arView) {
      if (!swapRecentClick(arView, false)) track("view", { item_id: arView });
    } else if (arSearch?.trim()) {
      track("search", { query: arSearch, ...category });
    } else if (arCategory) {
      track("category_view", category);
    }
  }

  // Discovery

  function selectWithin(node, selector) {
    if (!(node instanceof Element)) return [];
    return [...(node.matches(selector) ? [node] : []), ...node.querySelectorAll(selector)];
  }

  function unobserveCards(node) {
    for (const card of selectWithin(node, CARD_SELECTOR)) {
      intersectionObserver.unobserve(card);
      cancelTimer(card);
    }
  }

  function observeSubtree(node) {
    if (!node.isConnected) return;
    unobserveCards(node); // a reused element is measured anew
    for (const card of selectWithin(node, CARD_SELECTOR)) intersectionObserver.observe(card);
    selectWithin(node, PAGE_SELECTOR).forEach(reportPage);
  }

  function start() {
    new MutationObserver((records) => {
      for (const record of records) record.removedNodes.forEach(unobserveCards);
      for (const { type, target, addedNodes } of records) {
        (type === "attributes" ? [target] : addedNodes).forEach(observeSubtree);
      }
    }).observe(document, {
      subtree: true,
      childList: true,
      attributeFilter: ["item", "request", "view", "search", "category"].map(
        (name) => `data-ar-${name}`,
      ),
    });
    observeSubtree(document.documentElement);
  }

  window.auctionRecs = { track, identify, flush };
  for (const name of ["click", "auxclick"]) document.addEventListener(name, handleClick, true);
  addEventListener("pagehide", flush);
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) flush();
    else for (const card of [...visibleCards.keys()]) restartTimer(card);
  });
  if (document.prerendering) document.addEventListener("prerenderingchange", start);
  else start();
})();
