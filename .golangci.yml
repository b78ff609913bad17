version: "2"
run:
  build-tags: [interop, image, deb, model, faults]
  allow-serial-runners: true
linters:
  default: standard
  enable: [depguard, errorlint, gochecknoglobals, gochecknoinits, gocritic, misspell, nolintlint, unconvert, unparam]
  settings:
    misspell:
      ignore-rules: [routeros]
    depguard:
      rules:
        only-the-guard-types:
          files: ["${config-path}/ai/**", "!${config-path}/ai/guard/**", "!$test"]
          deny:
            - {pkg: consoled/ports/drive, desc: in ai only the guard may type at a device}
        ports-know-no-doors:
          files: ["${config-path}/ports/**", "!$test"]
          deny:
            - {pkg: consoled/ai, desc: imports point from gateway to ai to ports}
            - {pkg: consoled/gateway, desc: imports point from gateway to ai to ports}
        ai-knows-no-doors:
          files: ["${config-path}/ai/**", "!$test"]
          deny:
            - {pkg: consoled/gateway, desc: imports point from gateway to ai to ports}
        listeners-only-listen:
          files: ["${config-path}/gpio/**", "${config-path}/internal/notify/**", "!$test"]
          deny:
            - {pkg: consoled/ai, desc: listeners follow internal/event}
            - {pkg: consoled/gateway, desc: listeners follow internal/event}
            - {pkg: consoled/ports$, desc: listeners follow internal/event}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
