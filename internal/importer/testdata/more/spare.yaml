connection: &spare
  accepter: tcp,localhost,2006
  enable: off
  connector: serialdev,*(hub).2:1.0-port0,xonxoff
  options:
    banner: *banner
