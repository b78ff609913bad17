"""Reads a switch with scrapli, or also configures it with netmiko, and prints what it said.

Usage: automation.py TOOL HOST PORT [LOGIN KEY_FILE]
"""

import sys

import netmiko
import scrapli

tool, host, port, *credentials = sys.argv[1:]
login, key = credentials or (None, None)

if tool == "scrapli":
    with scrapli.Cli(
        host,
        port=int(port),
        definition_file_or_name="cisco_iosxe",
        auth_options=scrapli.AuthOptions(username=login, private_key_path=key),
        transport_options=scrapli.TransportBinOptions(ssh_config_path="/dev/null", enable_strict_key=False),
    ) as device:
        print(device.send_input("show ip interface brief").result)
else:
    with netmiko.ConnectHandler(
        device_type=tool, host=host, port=int(port), username=login, use_keys=bool(key), key_file=key
    ) as device:
        if tool == "terminal_server":
            netmiko.redispatch(device, "cisco_ios")
        device.send_config_set(["interface GigabitEthernet0/1", "description to " + tool])
        print(device.send_command("show ip interface brief"))
