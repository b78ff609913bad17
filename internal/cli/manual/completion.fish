# fish completion for consoled
complete -c consoled -f -a '(consoled complete -- (commandline -opc)[2..] 2>/dev/null)'
complete -c consoled -l config -l state -r -F
