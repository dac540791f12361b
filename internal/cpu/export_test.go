package cpu

// SetCacheBytes makes plans suit a cache of another size, and returns the old one.
func SetCacheBytes(bytes int) (old int) {
	old, cacheBytes = cacheBytes, bytes
	return old
}
