package plan

// The policy package sets these, so that the sensor can reach what importers should not depend on.
var (
	// Of returns the plan of a *policy.Compiled.
	Of func(compiled any) *Plan
	// Resume makes a *policy.CompileOptions go on from an earlier compile of the same policy, for a host that
	// has changed since: nothing loses its protection, and a conflict is a warning.
	Resume func(options any, previous *Memory)
)
