# Bash completion for vpmu. The words come from its --help.
# shellcheck shell=bash

# Prints an option's choices from the help on standard input, which lists them as a|b or in its description.
_vpmu_choices() {
	local help
	help=$(cat)
	grep -oE -- "$1 [a-z]+(\|[a-z]+)+" <<<"$help" | cut -d' ' -f2 | tr '|' '\n'
	sed -nE "/^  $1 (MODEL|ORDER) /,/^(  -|$)/{s/^  $1 [A-Z]+//; /^  -/!p}" <<<"$help" | tr '\n' ' ' |
		sed -E 's/;.*//; s/,| or /\n/g' | awk 'length($1) > 1 { print $1 }'
}

_vpmu() {
	local program=$1 current=$2 previous=$3 command=${COMP_WORDS[1]} words='' i

	for ((i = 2; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} == -- ]] || continue
		((COMP_CWORD > i + 1)) || mapfile -t COMPREPLY < <(compgen -c -- "$current")
		return
	done
	if ((COMP_CWORD == 1)); then
		words=$("$program" --help | awk '/^  [a-z]/ { print $1 }')
	elif [[ $current == -* ]]; then
		words="--help $("$program" "$command" --help 2>/dev/null | sed -n '1p; /^  --/p' | grep -oE -- '--[a-z-]+' | sort -u)"
	elif [[ $previous =~ ^--[a-z-]+$ ]]; then
		words=$("$program" "$command" --help 2>/dev/null | _vpmu_choices "$previous")
		[[ $command != events ]] || words+=" $("$program" run --help | _vpmu_choices "$previous" | grep -vxE 'kvm|none')"
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _vpmu vpmu
