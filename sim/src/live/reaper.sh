# shellcheck shell=sh
# Kills the process groups that are left when its input ends. `+ ID` adds one, `- ID` takes it off.
# Then removes the folder that it was given, if any.
trap '' HUP INT TERM
groups=' '

while read -r change group; do
    case $change in
    +) groups="$groups$group " ;;
    -) groups="${groups%% "$group" *} ${groups#* "$group" }" ;;
    esac
done

for group in $groups; do
    kill -s KILL -- "-$group"
done

[ -z "$1" ] || rm -rf -- "$1"
