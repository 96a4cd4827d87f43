"""The complete texel: its template, who lies over whom, and what is hidden."""
