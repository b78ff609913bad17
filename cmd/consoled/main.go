// Command consoled is a serial-console server, and the local client of one.
package main

import (
	"os"

	"consoled/internal/cli"
)

// version is set by the Makefile.
var version = "dev"

func main() { os.Exit(cli.Main(version, os.Args[1:])) }
