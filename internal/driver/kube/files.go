package kube

import "path/filepath"

// KubeconfigFiles returns the absolute paths from which Open would read. They need not exist.
func KubeconfigFiles(path string) (files []string) {
	for _, each := range loadingRules(path).GetLoadingPrecedence() {
		if whole, err := filepath.Abs(each); err == nil {
			files = append(files, whole)
		}
	}
	return files
}
