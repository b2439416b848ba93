/** What only this jar has, or lacks. */
package rucx.own;
