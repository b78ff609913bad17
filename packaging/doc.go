// Package packaging owns consoled's Debian package and the files that install it as a service.
package packaging
