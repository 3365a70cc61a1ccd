import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { defer } from '../../test/support/cleanup.js';

/** Linux keeps the true peak. Elsewhere there is only the present size. */
function residentKb(pid) {
  if (!existsSync('/proc/self/status')) return Number(execFileSync('ps', ['-o', 'rss=', '-p', String(pid)]));
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
}

/** Returns the function that gives each kind's peak resident memory, in MB. */
export function watchMemory(members) {
  const peaks = {};
  const look = () => {
    for (const { kind, process } of members) {
      try {
        peaks[kind] = Math.max(peaks[kind] ?? 0, Math.ceil(residentKb(process.pid) / 1024));
      } catch {
        // It has ended, which the fleet reports.
      }
    }
    return { ...peaks };
  };
  const timer = setInterval(look, 200);
  defer(() => clearInterval(timer));
  return look;
}
