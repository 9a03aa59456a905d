# shellcheck shell=sh
# Kills the process groups that are left when its input ends. `+ ID` adds one, `- ID` takes it off.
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
