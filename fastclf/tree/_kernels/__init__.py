"""Compiled code that ranks columns, grows trees and walks them."""
