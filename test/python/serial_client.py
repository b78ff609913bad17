"""Opens a pyserial URL at 57600 8N2, echoes what it reads once, and waits for stdin to close.

Usage: serial_client.py URL
"""

import sys

import serial

with serial.serial_for_url(sys.argv[1], baudrate=57600, stopbits=2, timeout=30) as port:
    port.send_break(0.01)
    port.dtr = False
    print("open", port.cts, flush=True)
    port.write(port.read(int(sys.stdin.readline())))
    sys.stdin.read()
