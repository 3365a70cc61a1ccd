// A real Chromium, driven by playwright-core, which downloads no browser of its own.
/* oxlint-disable jest/valid-title, jest/valid-describe-callback, jest/no-disabled-tests -- it wraps describe */
import { AsyncLocalStorage } from 'node:async_hooks';
import { accessSync, constants } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { afterAll, describe, expect, jest } from '@jest/globals';
import { defer } from './cleanup.js';
import { API_TOKEN } from './inbox.js';
import { eventually } from './until.js';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const ADVICE =
  'Install Chromium (`apt-get install chromium`, or https://www.chromium.org/getting-involved/download-chromium), ' +
  'and put it on PATH or name it in CHROMIUM_PATH.';

function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function findChromium({ CHROMIUM_PATH, PATH = '' }) {
  if (!CHROMIUM_PATH)
    return NAMES.flatMap((name) => PATH.split(delimiter).map((folder) => join(folder, name))).find(
      isExecutable,
    );
  if (!isExecutable(CHROMIUM_PATH)) throw new Error(`CHROMIUM_PATH: ${CHROMIUM_PATH} is not an executable`);
  return CHROMIUM_PATH;
}

const executablePath = findChromium(process.env);
let launched;

// Each context is a window, for which Chromium would load parts of its toolbar as pages. They cost more than ours does.
const UNUSED_FEATURES = [
  'WebUIOmniboxPopup',
  'WebUIOmniboxAimPopup',
  'WebUIOmniboxFullPopup',
  'InitialWebUI',
  'WebUIReloadButton',
  'PreloadTopChromeWebUI',
  'SpareRendererForSitePerProcess',
  // This list replaces Playwright's own, which has these.
  'AutoDeElevate',
  'AvoidUnnecessaryBeforeUnloadCheckSync',
  'DestroyProfileOnBrowserClose',
  'DialMediaRouteProvider',
  'GlobalMediaControls',
  'HttpsUpgrades',
  'LensOverlay',
  'MediaRouter',
  'OptimizationHints',
  'PaintHolding',
  'RenderDocument',
  'Translate',
];

/** Playwright's. While one is enabled, every promise in the process is slower, in later test files too. */
const storages = new Set();

async function launch() {
  const run = jest.spyOn(AsyncLocalStorage.prototype, 'run');
  const { chromium } = await import('playwright-core');
  const browser = await chromium.launch({
    executablePath,
    args: ['--disable-gpu', '--disable-quic', `--disable-features=${UNUSED_FEATURES.join()}`],
  });
  for (const storage of run.mock.contexts) storages.add(storage);
  run.mockRestore();
  return browser;
}

/** Like `describe`. With no browser it skips its tests and says so, except in CI, where that is a failure. */
export function describeInBrowser(name, define) {
  if (executablePath) {
    afterAll(async () => {
      await (await launched)?.close();
      launched = undefined;
      for (const storage of storages) storage.disable();
    });
    describe(name, define);
  } else if (process.env.CI && process.env.CI !== 'false') {
    throw new Error(`No browser was found, and CI needs one. ${ADVICE}`);
  } else {
    process.stderr.write(`\nSkipped "${name}": no browser was found. ${ADVICE}\n\n`);
    describe.skip(name, define);
  }
}

/**
 * A page with storage of its own, for the server at `baseURL`. `urls` holds every URL that it asked for. The test
 * fails if the page throws, opens an alert, breaks its Content-Security-Policy or asks any server but that and `otherOrigin`.
 */
export async function openPage(baseURL, { otherOrigin = baseURL, ...options } = {}) {
  const context = await (await (launched ??= launch())).newContext({ baseURL, ...options });
  // A limit for hangs only.
  context.setDefaultTimeout(45_000);
  const page = await context.newPage();
  const urls = [];
  const faults = [];
  page.on('request', (request) => urls.push(request.url()));
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('dialog', (dialog) => (faults.push(`alert: ${dialog.message()}`), dialog.dismiss()));
  page.on(
    'console',
    (line) => /Content.Security.Policy|Trusted/i.test(line.text()) && faults.push(line.text()),
  );
  defer(async () => {
    await context.close();
    expect(faults).toEqual([]);
    expect(urls.filter((url) => ![baseURL, otherOrigin].includes(new URL(url).origin))).toEqual([]);
  });
  return { page, urls };
}

/** Opens a page of the console and signs in, by keyboard. */
export async function openConsole({ url }, path = '', { token = API_TOKEN, ...options } = {}) {
  const opened = await openPage(url, options);
  await opened.page.goto(`/console${path}`);
  await opened.page.getByLabel('API token').fill(token);
  await opened.page.keyboard.press('Enter');
  await opened.page.getByRole('banner').waitFor();
  return opened;
}

/** Waits until what `locator` finds shows each of the texts. */
export function expectText(locator, ...texts) {
  return eventually(async () => {
    const shown = (await locator.innerText()).replace(/\s+/g, ' ');
    for (const text of texts) expect(shown).toMatch(text);
  });
}

export const button = (within, name) => within.getByRole('button', { name, exact: true });
export const card = (page, name) => page.getByRole('region', { name, exact: true });
export const dialog = (page) => page.getByRole('dialog');
export const taskIds = (page) => page.locator('tbody a.id').allInnerTexts();

export async function downloaded(page, trigger) {
  const [download] = await Promise.all([page.waitForEvent('download'), trigger.click()]);
  return { name: download.suggestedFilename(), text: await readFile(await download.path(), 'utf8') };
}
