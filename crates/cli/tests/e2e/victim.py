"""A service that answers a quarter as many requests for its CPU time while a job is running, and that job.

They share a file that holds when the job last ran. The service counts its requests in another.
"""
import mmap
import os
import sys
import time

role, limit = sys.argv[1:]
with open("shared", "r+b") as file:
    job_ran = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
counter = role == "service" and os.open("requests", os.O_WRONLY)
memory = bytes([1]) * (16 << 20 if role == "job" else 1)
end = time.monotonic() + float(limit)
print(os.getpid(), flush=True)
requests, counted = 0, time.thread_time_ns()
while time.monotonic() < end:
    busy_until = time.thread_time_ns() + 500_000
    while time.thread_time_ns() < busy_until:
        pass
    if role == "job":
        job_ran[0] = time.monotonic_ns()
    else:
        cost = 4000 if time.monotonic_ns() - job_ran[0] < 150_000_000 else 1000
        before, counted = counted, time.thread_time_ns()
        requests += (counted - before) // cost
        os.pwrite(counter, b"%d\n" % requests, 0)
    time.sleep(0.003)
