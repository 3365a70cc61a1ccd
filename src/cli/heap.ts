import { constants, PerformanceObserver, type NodeGCPerformanceDetail } from 'node:perf_hooks';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

const SMALL_HEAP_BYTES = 50 << 20;

/**
 * V8 lets the heap grow to four times what is in use, which is too much for a worker with many streams.
 * A growth limit that suits a large heap would collect a small one constantly, so the limit depends on the size.
 */
export function limitHeapGrowth(): void {
  const adjust = (): void => {
    const isSmall = getHeapStatistics().used_heap_size < SMALL_HEAP_BYTES;
    setFlagsFromString(`--heap-growing-percent=${isSmall ? 70 : 15}`);
  };
  adjust();
  new PerformanceObserver((list) => {
    const collections = list.getEntries() as { detail?: NodeGCPerformanceDetail }[];
    if (collections.some(({ detail }) => detail?.kind === constants.NODE_PERFORMANCE_GC_MAJOR)) adjust();
  }).observe({ type: 'gc' });
}
