package kubeletconfig

import "fmt"

// Size is the input of automatic sizing.
type Size struct {
	// MemoryBytes is the kernel's MemTotal.
	MemoryBytes int64
	// CPUs counts the online ones.
	CPUs int
}

// Reserved computes the automatic reservation, as OpenShift does since 4.21.
func (s Size) Reserved() (cpu, memory string) {
	return reservedCPU(s.CPUs), fmt.Sprintf("%dGi", reservedGibibytes(s.MemoryBytes/gibibyte))
}

// reservedCPU is 60m for the first CPU and 12m for each further one, rounded to
// hundredths, and at least half a CPU.
func reservedCPU(cpus int) string {
	hundredths := (60 + 12*(cpus-1) + 5) / 10
	if hundredths <= 50 {
		return "0.5"
	}
	return fmt.Sprintf("%d.%02d", hundredths/100, hundredths%100)
}

// reservedGibibytes is 1 for the first 8, then 6% and, on machines above 128,
// 2% of what lies beyond 120.
func reservedGibibytes(total int64) int64 {
	hundredths := 100 + 6*max(total-8, 0)
	if total > 128 {
		hundredths = 772 + 2*(total-120)
	}
	return (hundredths + 50) / 100
}
