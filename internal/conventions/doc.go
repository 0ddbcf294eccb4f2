// Package conventions has no code. Its tests hold the whole module to its rules:
// what each package may import, and that the docs quote real code and link to real
// places.
package conventions
