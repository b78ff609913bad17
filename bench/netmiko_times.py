"""Print the ms that netmiko takes to log in to a local TCP port, and its median for a command."""

import statistics
import sys
import time

from netmiko import ConnectHandler


def main(port: int, command: str) -> None:
    began = time.perf_counter()
    with ConnectHandler(device_type="cisco_ios_telnet", host="127.0.0.1", port=port) as switch:
        login = time.perf_counter() - began
        took: list[float] = []
        for _ in range(5):
            began = time.perf_counter()
            if not switch.send_command(command):
                sys.exit("the command printed nothing")
            took.append(time.perf_counter() - began)
    print(1000 * login, 1000 * statistics.median(took))


main(int(sys.argv[1]), sys.argv[2])
