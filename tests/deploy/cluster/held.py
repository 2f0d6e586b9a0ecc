"""The module that the cluster's workers get."""

import socket
import time

import codedcast


@codedcast.subfunction
def cube(file, held_pods):
    while socket.gethostname() in held_pods:
        print("holding", flush=True)
        time.sleep(1)
    return file**3 % 11
