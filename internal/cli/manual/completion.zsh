#compdef consoled
compadd -- ${(f)"$(consoled complete -- "${(@)words[2,CURRENT-1]}" 2>/dev/null)"} || _files
