"""A service that is slow for as long as a job is running, and that job.

They share a file that holds when the job last did harm, and whether it should.
"""
import mmap
import socket
import struct
import sys
import time

role, path, limit = sys.argv[1:]
with open(path, "r+b") as file:
    shared = memoryview(mmap.mmap(file.fileno(), struct.calcsize("2q"))).cast("q")
end = time.monotonic() + float(limit)
client, server = socket.socketpair(type=socket.SOCK_DGRAM)
print("ready", flush=True)
while time.monotonic() < end:
    if role == "job":
        shared[0] = time.monotonic_ns() * shared[1]
        continue
    is_slow = time.monotonic_ns() - shared[0] < 1_000_000
    done = time.thread_time_ns() + (250_000 if is_slow else 30_000)
    while time.thread_time_ns() < done:
        pass
    server.send(b".")
    client.recv(1)
    time.sleep(0.0001)
