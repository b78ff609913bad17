%YAML 1.1
---
define: &banner Welcome to \N\r\n
define: &hub "/dev/serial/by-path/platform-xhci-usb-0:1"

connection: &core1
  accepter: telnet(rfc2217),tcp,localhost,5001
  connector: serialdev,
    *(hub).1:1.0-port0,
    9600e71,local rtscts
  options:
    banner: *banner
    kickolduser: false

connection: &core1-raw
  accepter: tcp,localhost,4001
  connector: serialdev,*(hub).1:1.0-port0,9600E71,rtscts

connection: &core1-fast
  accepter: tcp,localhost,4101
  connector: serialdev,*(hub).1:1.0-port0,115200n81

default:
  name: speed
  value: 115200n81
default:
  name: speed
  value: 19200
  class: ipmisol

connection: &edge1
  accepter: telnet,tcp,2002
  timeout: 600
  connector: serialdev,/dev/ttyUSB1
  options:
    remaddr: 192.0.2.7,0;jump.example.com,0

connection: &port03
  accepter: tcp,2003
  connector: telnet,tcp,ts1.example.com,2003

connection: &secure
  accepter: telnet,mux,certauth,ssl,tcp,2004
  connector: serialdev,/dev/ttyUSB2,57600

connection: &bmc
  accepter: tcp,2005
  connector: ipmisol,lan -U admin -P hunter2 192.0.2.9,115200

include: more/*.yaml
admin:
  accepter: tcp,localhost,2000
