# shellcheck shell=bash disable=SC2034 # `run` uses these
# With -icount the machine's clock counts instructions, so a slow or busy host makes no test time out.
qemu=(qemu-system-x86_64 -accel tcg -icount shift=0 -cpu qemu64 -smp 1 -m 2G)
console=ttyS0
slowness=1
workers=0
