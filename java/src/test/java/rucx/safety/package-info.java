/** Misuse that must not crash the JVM, although it may crash JUCX. */
package rucx.safety;
