defines:
  byid: /dev/serial/by-id
---
connections:
  fw1: &usual
    accepter: telnet(rfc2217=false),tcp,::1,2001
    connector: serialdev,=(byid)/usb-FTDI_A1-if00-port0,115200n82
    options:
      trace-both: /var/log/fw1
  fw2:
    accepter: tcp,127.0.0.1,2002
    connector: serialdev,=(byid)/usb-FTDI_A2-if00-port0
    <<: *usual
