# shellcheck shell=bash disable=SC2034 # `run` uses these
# This CPU has BTI, vectors of 256 bits and pointer authentication, the latter by qemu's own algorithm, which is far cheaper to emulate.
qemu=(qemu-system-aarch64 -machine 'virt,gic-version=3' -cpu 'max,pauth-impdef=on,sve-max-vq=2,sme=off' -m 3G)
console=ttyAMA0
slowness=10
# A thread for each CPU lets races happen, but rules out a clock that counts instructions.
if [[ -n ${TRAPBOX_COUNTED_CLOCK-} ]]; then
    qemu+=(-accel tcg -icount shift=0 -smp 1)
    workers=0
else
    qemu+=(-accel 'tcg,thread=multi' -smp 2)
    workers=2
fi
