/** JUCX's own behaviour. Every test here also passes on JUCX 1.22 with its default transports, so check a new one there. */
package rucx.compatible;
