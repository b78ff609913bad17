// Command consoled is a serial-console server, and the local client of one.
package main

import (
	"os"

	"consoled/internal/cli"
)

// version is the release. The Makefile adds the count of commits.
var version = "0.1.0"

func main() { os.Exit(cli.Main(version, os.Args[1:])) }
