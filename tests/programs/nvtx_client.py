"""Ranges and marks through NVIDIA's Python package. Real nsys can record it."""

import threading

import nvtx  # type: ignore[import-not-found]


def main() -> None:
    for step in range(3):
        with nvtx.annotate("step", color=0xFF0000, payload=step):
            with nvtx.annotate("load", domain="data", category="disk"):
                nvtx.mark("loaded", domain="data", payload=0.5)
            nvtx.push_range("décodé 層", category=7)
            nvtx.pop_range()

    span = nvtx.start_range("across threads", domain="data")
    worker = threading.Thread(target=nvtx.end_range, args=(span,))
    worker.start()
    worker.join()


main()
