package build

import (
	"archive/tar"
	"fmt"
	"os"
	"path"
	"path/filepath"
)

// impliedFolderMode is what a runtime gives the folders below kodata, for which ko writes no entry.
const impliedFolderMode = 0o755

// writeKoData writes the layer that holds a program's kodata folder, which need not exist.
func writeKoData(layer *tar.Writer, folder string) error {
	for _, name := range []string{"var", "var/run", koDataFolder} {
		if err := writeFolder(layer, name, koMode); err != nil {
			return err
		}
	}
	if !exists(folder) {
		return nil
	}
	return writeTree(layer, folder, koDataFolder)
}

// writeTree follows links, as ko does. The system refuses a path that goes round a loop of them too often.
func writeTree(layer *tar.Writer, folder, name string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := writeEntry(layer, filepath.Join(folder, entry.Name()), path.Join(name, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func writeEntry(layer *tar.Writer, from, name string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if info.IsDir() {
		if err := writeFolder(layer, name, impliedFolderMode); err != nil {
			return err
		}
		return writeTree(layer, from, name)
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is neither a file nor a folder; move it elsewhere", from)
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return writeFile(layer, name, koMode, file)
}
