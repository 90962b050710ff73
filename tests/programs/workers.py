"""workers.py DRIVER METHOD: three workers launch five kernels each, and stay until input ends."""

import ctypes
import multiprocessing
import sys
from multiprocessing.synchronize import Event

import nvtx  # type: ignore[import-not-found]


def work(driver_path: str, dismissed: Event) -> None:
    driver = ctypes.CDLL(driver_path)
    with nvtx.annotate("worker"):
        for _ in range(5):
            if driver.sim_kernel(b"work", ctypes.c_uint64(1000)) != 0:
                sys.exit("a launch failed")
    dismissed.wait()


def main() -> None:
    driver_path, method = sys.argv[1:]
    multiprocessing.set_start_method(method)
    dismissed = multiprocessing.Event()
    workers = [
        multiprocessing.Process(target=work, args=(driver_path, dismissed))
        for _ in range(3)
    ]
    with nvtx.annotate("starting"):
        pass
    for worker in workers:
        worker.start()
    sys.stdin.read()
    dismissed.set()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode != 0 for worker in workers))


if __name__ == "__main__":
    main()
