# shellcheck shell=bash disable=SC2034 # `run` uses these
# This CPU has BTI and pointer authentication, the latter by qemu's own algorithm, which is far cheaper to emulate.
# A thread for each CPU lets races happen. It rules out -icount, so the tests get longer timeouts.
qemu=(qemu-system-aarch64 -machine 'virt,gic-version=3' -accel 'tcg,thread=multi'
    -cpu 'max,pauth-impdef=on,sve=off,sme=off' -smp 2 -m 3G)
console=ttyAMA0
slowness=10
workers=2
