# shellcheck shell=sh
# Cleans up after one daemon when its owner goes away, however that happens: only the owner holds
# this script's input open. A line of input is the process group now running, empty for none, or
# `keep` to spare the folder.
trap '' HUP INT TERM
signal=$1 folder=$2 group=''

while read -r line; do
    if [ "$line" = keep ]; then folder=''; else group=$line; fi
done

if [ -n "$group" ]; then
    kill -s "$signal" -- "-$group"
    tenths=50
    while kill -s 0 "$group" && [ $((tenths -= 1)) -gt 0 ]; do sleep 0.1; done
    kill -s KILL -- "-$group"
fi

[ -z "$folder" ] || rm -rf -- "$folder"
